"""Reports: by camera and day, what was raised, how it was answered, and how much was watched."""

"""What cameras have scored and shown: score history, the wall, timelines and previews."""

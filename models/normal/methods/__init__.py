"""One module for each method, named after it, with one `Method` called `Network`."""

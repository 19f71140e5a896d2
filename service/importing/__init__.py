"""Cameras from a spreadsheet or from another program's config, proposed before they are added."""

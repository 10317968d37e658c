"""What a recipe must offer, and the loops, schedules and search that recipes share."""

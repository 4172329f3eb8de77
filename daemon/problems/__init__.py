"""What is wrong now (`survey`), who hears of it and when (`policy`), and the one reconciler of both (`monitor`)."""

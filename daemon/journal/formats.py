"""What marks a file as a journal, and the format that this program writes."""

APPLICATION_ID = 0x5E771ED
NEWEST = 2

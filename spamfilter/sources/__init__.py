"""Finding mail: files, mboxes, Maildirs, archives, Outlook and Takeout."""

"""The files that hold mail. `mail.sources` finds them, and `opener` takes the mail out."""

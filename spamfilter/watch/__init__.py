"""Watch a mailbox: one policy, with Maildir and IMAP under it."""

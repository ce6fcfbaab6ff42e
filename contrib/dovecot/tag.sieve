# For a server with no milter and no daemon: run this in place of judge.sieve. Leave the
# spamfilter group, the `service` section and learn.sieve out of Dovecot's file.
require ["vnd.dovecot.filter", "editheader"];

if not filter "spamfilter-tag" {
  deleteheader "X-Spam-Flag";
}

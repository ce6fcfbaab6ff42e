# For a server with no milter and no daemon: run this in place of judge.sieve.
require ["vnd.dovecot.filter", "editheader"];

if not filter "spamfilter-tag" {
  deleteheader "X-Spam-Flag";
}

# Only for a server with no milter and no daemon: run this before junk.sieve.
require ["vnd.dovecot.filter"];

filter "spamfilter-tag";

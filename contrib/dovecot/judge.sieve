# Replaces the mail server's verdict, which all recipients share, with this recipient's own.
require ["vnd.dovecot.filter", "editheader"];

# Mail with no verdict is not for judging: a colleague sent it, or a local program.
# spamc passes over a larger message, and reports success.
if allof (anyof (exists "X-Spam-Status", exists "X-Spam-Error"), size :under 60M) {
  if filter "spamfilter-judge" {
    stop;
  }
}

# The daemon has not vouched for these, so the sender may have written them.
deleteheader "X-Spam-Flag";
deleteheader "X-Spam-Status";
deleteheader "X-Spam-Level";
deleteheader "X-Spam-Verdict";
deleteheader "X-Spam-Probability";
deleteheader "X-Spam-Reasons";

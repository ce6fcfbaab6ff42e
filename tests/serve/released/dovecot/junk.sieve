# Files spam in Junk. Mail that the filter is unsure of stays in the Inbox.
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
  fileinto :create "Junk";
  stop;
}

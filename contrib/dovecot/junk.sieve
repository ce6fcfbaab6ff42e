# Files spam in Junk, unless the user's own rules have filed it. Unsure mail stays in the Inbox.
require ["fileinto", "mailbox", "special-use"];

if header :is "X-Spam-Flag" "YES" {
  fileinto :specialuse "\\Junk" :create "Junk";
}

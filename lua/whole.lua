-- A script may start with whole(n, settings...), for a batch in which all n operations have the same
-- settings. If every one is the common case, it serves them with a few commands and returns their reply.
-- Otherwise it returns nil or fails, as on a server that lacks a command, and op, which alone knows the rules, runs.
-- If it fails after it has taken locks, op finds them as it would after a resend.
-- It comes before the libraries, since Redis defines their functions anew for each call.

local n = #KEYS / KEY_COUNT
if #ARGV == 1 + n * ARG_COUNT + SETTING_COUNT then
  local ok, reply = pcall(whole, n, unpack(ARGV, 2 + n * ARG_COUNT))
  if ok and reply then
    local replies = { reply }
    for i = 2, n do replies[i] = reply end
    return replies
  end
end


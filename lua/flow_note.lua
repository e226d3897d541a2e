-- Notes a step that is about to be claimed. Replies "+", or "-" if the flow has ended.
local function op(ledger, steps, hash, step)
  local l = read(ledger, HEAD - 1)
  if not l or l.hash ~= hash then return '-' end
  call('ZADD', steps, digits(now()), step)
  call('PEXPIRE', steps, digits(call('PTTL', ledger)))
  return '+'
end

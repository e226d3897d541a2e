-- Has Recover look at a flow again in delay ms, if it is still unfinished.
local function op(ledger, _, due, retry, _, member, delay)
  local l = read(ledger, HEAD - 1)
  if l then schedule(l, due, retry, member, delay) end
  return '-'
end

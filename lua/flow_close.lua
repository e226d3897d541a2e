-- Removes a flow's ledger, unless pass is given and a later one has begun. Replies "+",
-- or "-" if it is left.
local function op(ledger, steps, due, retry, all, member, pass)
  local l = read(ledger, HEAD - 1)
  if l and pass ~= '' and l.pass ~= pass then return '-' end
  forget(ledger, steps, due, retry, all, member)
  return '+'
end

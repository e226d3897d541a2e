-- Replies with a flow's ledger, or "-" if it has none. A reader that recovers also gets
-- the input, and "e" for a flow whose ledger has expired, which then leaves the index.
local function op(ledger, steps, due, retry, all, member, recovers)
  local l = read(ledger, recovers ~= '' and '-1' or HEAD - 1)
  if l then return describe(l, steps) end
  return recovers ~= '' and forget(ledger, steps, due, retry, all, member) and 'e' or '-'
end

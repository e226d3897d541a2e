-- Begins a pass. Run gives the input, and creates the ledger if there is none: from
-- began, or from now if that is empty. Recover gives none. Replies "+" and the ledger
-- without its input, or "-" if there is none with this hash and none can be made.
local function op(ledger, steps, due, retry, all, member, hash, pass, input, began, keep, record_ttl, lease)
  local l = read(ledger, '-1')
  if not l or l.hash ~= hash then
    if input == '' or call('EXISTS', steps) == 1 then return '-' end
    began = tonumber(began) or now_ms()
    l = { hash = hash, began = began, deadline = began + keep, input = input }
  end
  l.pass, l.tries = pass, input == '' and math.min(l.tries + 1, 999999) or 0

  local fields = string.format('%013.0f%013.0f%06d', l.began, l.deadline, l.tries)
  local ttl = digits(math.max(l.deadline - now_ms(), tonumber(record_ttl)) + LINGER)
  call('SET', ledger, 'ow1l' .. hash .. pass .. fields .. l.input, 'PX', ttl)
  call('PEXPIRE', steps, ttl)
  enter(all, member, l.began, l)
  schedule(l, due, retry, member, lease)
  l.input = ''
  return '+' .. describe(l, steps)
end

-- Settles an unknown run: as done with outcome, kept for at least ttl ms, or as
-- never run if outcome is empty. Replies "+", or "-" if it is not unknown.
local function op(key, attempt, outcome, ttl)
  local value = call('GET', key)
  local r = parse(value)

  if r.attempt == attempt or (r.marks and marked(r.marks, attempt)) then
    call('SET', key, value, 'KEEPTTL') -- A resend writes again, for WAIT.
    return '+'
  end
  if not in_doubt(r) then return '-' end

  if outcome == '' then
    r.marks = mark(mark(r.marks, r.attempt), attempt)
    return reopen(key, r)
  end
  -- The run may have asked for a longer retention than its resolver knows of.
  ttl = digits(math.max(tonumber(ttl), call('PTTL', key)))
  call('SET', key, 'ow1d' .. attempt .. r.input .. outcome, 'PX', ttl)
  return '+'
end

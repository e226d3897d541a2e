-- Undoes an attempt's claim, whether it has landed or has yet to. A run that it
-- took over is unknown again, unless ruled_out is "1": it did not happen.
local function op(key, attempt, ruled_out)
  local r = parse(call('GET', key))
  if r.state == 'd' then return '-' end

  r.marks = mark(r.marks, attempt)
  if r.attempt ~= attempt then
    return write(key, r, r.state == 'f' and MARK_TTL or nil)
  end

  if r.state == 'w' then wake(key) end
  if r.prior == NO_PRIOR or ruled_out == '1' then return reopen(key, r) end
  r.state, r.attempt, r.ends, r.prior = 'u', sub(r.prior, 1, 12), sub(r.prior, 13), NO_PRIOR
  return write(key, r)
end

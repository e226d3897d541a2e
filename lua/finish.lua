-- may_finish reports whether attempt may store its result: not if the run was
-- taken over or resolved. A lapsed lease is no obstacle, nor is a record that
-- Redis has lost: the effect happened, and it is better known than not.
-- A resend gets a second result, true, and must leave the stored one, which may have been erased.
local function may_finish(key, attempt)
  if call('GETRANGE', key, '0', '15') == 'ow1r' .. attempt then return true end

  local r = parse(key, call('GET', key))
  if r.attempt ~= attempt and not lost(r, attempt) then return false end
  wake_waiters(key, r)
  return true, r.state == 'd'
end


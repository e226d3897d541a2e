-- Extends an attempt's lease. Replies "+", or "-" if the run is no longer its.
local function op(key, attempt, input, lease, ttl)
  local r = parse(key, call('GET', key))
  if lost(r, attempt) then return write_back(key, r, attempt, input, lease, ttl) end
  if r.attempt ~= attempt or not running(r) then return '-' end
  r.ends = after(lease)
  return write(key, r, ttl)
end

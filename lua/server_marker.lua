-- A marker is "ow1m", five times of 13 digits, and a run_id. health.Marker says what they
-- mean: first seen, inherited, beat, since, lost at. If ttl is not empty, this writes a
-- beat from the server process that it is given. Replies with the time, and the marker
-- as it was.
local function op(key, process, since, lost_at, ttl)
  local time, stored = string.format('%013.0f', math.floor(now() / 1000)), call('GET', key) or ''
  if stored ~= '' and not string.match(stored, '^ow1m' .. string.rep('%d', 65)) then error('FOREIGN') end
  if ttl == '' then return time .. stored end

  local function field(n) return stored == '' and '0000000000000' or sub(stored, 13 * n - 8, 13 * n + 4) end
  local function later(a, b) return tonumber(a) > tonumber(b) and a or b end
  local history = stored ~= '' and sub(stored, 70) == process and field(1) .. field(2) or time .. field(3)
  call('SET', key, 'ow1m' .. history .. later(time, field(3)) .. later(since, field(4)) .. later(lost_at, field(5)) .. process, 'PX', ttl)
  return time .. stored
end

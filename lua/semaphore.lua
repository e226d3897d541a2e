-- A semaphore is a sorted set. A holder is scored by the millisecond at which its lease
-- ends, and its value has its weight after a "*". Two members have scores below zero:
-- USED is minus the holders' total weight, and LIMIT is minus the limit.
-- mutex.lua has the same functions.

local SHARED, USED, LIMIT = true, 'used', 'limit'

local function weight(value)
  return tonumber(string.match(value, '%*(%d+)') or 1)
end

local function used(key)
  return -(call('ZSCORE', key, USED) or 0)
end

local function left(key, value)
  return (call('ZSCORE', key, value) or 0) - now() / 1000
end

local function holds(key, value)
  return left(key, value) > 0
end

local function remove(key, value)
  if call('ZREM', key, value) == 0 then return end
  local rest = used(key) - weight(value)
  if rest > 0 then call('ZADD', key, digits(-rest), USED) else call('DEL', key) end
end

local function drop(key, value)
  local held = holds(key, value)
  remove(key, value)
  return held
end

-- Dead holders are removed only when their room is wanted, and only so many at once.
local function busy_for(key, value, limit)
  for _ = 1, 256 do
    if used(key) + weight(value) <= tonumber(limit) then return nil end
    local first = call('ZRANGEBYSCORE', key, '0', '+inf', 'LIMIT', '0', '1')[1]
    local ms = left(key, first)
    if ms > 0 then return ms end
    remove(key, first)
  end
  return 0
end

local function put(key, value, lease, limit)
  if call('ZADD', key, digits(now() / 1000 + lease), value) == 1 then
    call('ZADD', key, digits(-used(key) - weight(value)), USED)
  end
  if limit then call('ZADD', key, '-' .. limit, LIMIT) end
  if call('PTTL', key) <= tonumber(lease) then call('PEXPIRE', key, digits(lease + 1000)) end
end

local function take(key, value, lease, limit)
  if busy_for(key, value, limit) then return false end
  -- One dead holder goes for each that comes, or a limit that is never reached would keep them all.
  local dead = call('ZRANGEBYSCORE', key, '0', digits(now() / 1000 - 1), 'LIMIT', '0', '1')[1]
  if dead then remove(key, dead) end
  put(key, value, lease, limit)
  return true
end

local function holders(key)
  local items = call('ZRANGEBYSCORE', key, '(' .. digits(now() / 1000), '+inf', 'WITHSCORES')
  for i = 2, #items, 2 do items[i] = digits(items[i] - now() / 1000) end
  table.insert(items, 1, digits(-(call('ZSCORE', key, LIMIT) or -1)))
  return items
end


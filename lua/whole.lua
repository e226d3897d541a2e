-- A script may define whole(n, settings...) for a batch in which all n operations have the same
-- settings. If every one is the common case, it serves them with a few commands and returns their
-- replies. Otherwise it changes nothing and returns nil, and op, which alone knows the rules, runs.

-- may reports whether the server has a command, and lets this user run it.
local function may(...)
  local known, allowed = pcall(redis.acl_check_cmd, ...)
  return known and allowed
end

local function can_set_all()
  return may('MSETEX', '1', KEYS[1], '') and may('MGET', KEYS[1])
end

-- column returns one of each operation's keys.
local function column(first, n)
  local keys, all, step = {}, KEYS, #KEYS / n
  for i = 1, n do keys[i] = all[first + (i - 1) * step] end
  return keys
end

-- set_all stores each operation's first argument, and suffix, under its key. It fails
-- if a key comes twice or, given "NX", if one exists.
local function set_all(keys, suffix, ttl, condition)
  local n, args, seen, command = #keys, ARGV, {}, {}
  for i = 1, n do
    local key = keys[i]
    if seen[key] then return false end
    seen[key], command[2 * i - 1], command[2 * i] = true, key, suffix and args[i + 1] .. suffix or args[i + 1]
  end
  command[2 * n + 1], command[2 * n + 2], command[2 * n + 3] = 'PX', ttl, condition
  return redis.pcall('MSETEX', n, unpack(command)) == 1
end

local function granted(n, what)
  local replies, reply = {}, '+' .. (what or '')
  for i = 1, n do replies[i] = reply end
  return replies
end


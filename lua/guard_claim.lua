-- Takes a guard for ttl ms. value is the tag and the caller's attempt.
-- Replies "+" if it is the caller's, "-" if it is somebody else's, and "x" if
-- it was the caller's and has been given up since.
local function op(key, value, ttl)
  if call('SET', key, value, 'NX', 'PX', ttl) then return '+' end

  local attempt = sub(value, 5)
  local holder, tombstones = read(key)
  -- A resend writes again, because WAIT covers only its own connection's writes.
  if holder == attempt then return write(key, holder, tombstones) end
  if has(tombstones, attempt) then return 'x' end
  if holder ~= NOBODY then return '-' end

  call('SET', key, value .. tombstones, 'PX', ttl)
  return '+'
end

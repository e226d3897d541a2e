-- Allows at most limit attempts in any per microseconds. If debounce is "1", a
-- refusal shuts the window until there has been a pause of per.
-- Replies "+" and how many more are allowed now, or "-" and the microseconds
-- until one is.
local function op(key, attempt, limit, per, debounce)
  local time, outside, ttl = span(per)
  local count, shut = 0, false
  local lives = call('PTTL', key)
  -- Only marks make a key live longer, and they must go on doing so.
  if lives > tonumber(ttl) then ttl = digits(lives) end
  if lives ~= -2 then
    if call('ZSCORE', key, attempt .. '+') then return '-0' end -- nobody is listening
    call('ZREMRANGEBYSCORE', key, '0', outside)
    count = call('ZCOUNT', key, '0', '+inf')
    local refused = debounce == '1' and call('ZSCORE', key, REFUSED)
    shut = refused and -refused > tonumber(outside)
  end

  local left = limit - count
  if left > 0 and not shut and call('ZADD', key, 'NX', time, attempt) == 1 then
    call('PEXPIRE', key, ttl)
    return left == 1 and '+0' or '+' .. (left - 1)
  end

  local known = call('ZSCORE', key, attempt)
  if known and tonumber(known) < 0 then return '-0' end -- nobody is listening
  if known then
    -- A resend. It writes again, because WAIT covers only its own connection.
    call('PEXPIRE', key, ttl)
    return '+' .. math.max(left, 0)
  end

  if debounce == '1' then
    call('ZADD', key, '-' .. time, REFUSED)
    call('PEXPIRE', key, ttl)
    return '-' .. per
  end
  local oldest = call('ZRANGEBYSCORE', key, '0', '+inf', 'WITHSCORES', 'LIMIT', count - limit, 1)
  return '-' .. digits(oldest[2] - outside)
end

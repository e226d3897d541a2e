-- Allows at most limit attempts in any per microseconds. If debounce is "1", a
-- refusal shuts the window until there has been a pause of per.
-- Replies "+" and how many more are allowed now, or "-" and the microseconds
-- until one is.
local function op(key, attempt, limit, per, debounce)
  local time, outside, ttl, per_score = span(per)
  local count, shut, known = 0, false, false
  local lives = call('PTTL', key)
  -- Tombstones and longer windows make a key live longer, and must go on doing so.
  if lives > tonumber(ttl) then ttl = digits(lives) end
  if lives ~= -2 then
    if call('ZSCORE', key, attempt .. '+') then return '-0' end -- a late copy, whose caller has gone
    count = call('ZCOUNT', key, '(' .. outside, '+inf')
    local refused = debounce == '1' and call('ZSCORE', key, REFUSED)
    shut = refused and -refused > tonumber(outside)
    known = call('ZSCORE', key, attempt)
  end

  local left = limit - count
  if left > 0 and not shut and not known then
    call('ZADD', key, time, attempt, per_score, 'per ' .. per)
    -- Only now, since a full server refuses only a script's first write.
    if lives ~= -2 then call('ZREMRANGEBYSCORE', key, '0', digits(now() - longest(key, per))) end
    call('PEXPIRE', key, ttl)
    return left == 1 and '+0' or '+' .. (left - 1)
  end

  if known and tonumber(known) < 0 then return '-0' end -- a late copy, whose caller has gone
  if known then
    -- A resend. It writes again, because WAIT covers only its own connection.
    call('PEXPIRE', key, ttl)
    return '+' .. math.max(left, 0)
  end

  if debounce == '1' then
    call('ZADD', key, '-' .. time, REFUSED, per_score, 'per ' .. per)
    call('PEXPIRE', key, ttl)
    return '-' .. per
  end
  local oldest = call('ZRANGEBYSCORE', key, '(' .. outside, '+inf', 'WITHSCORES', 'LIMIT', count - limit, 1)
  return '-' .. digits(oldest[2] - outside)
end

-- Allows an attempt of some weight if it fits every rate. rates is pairs of a limit and
-- its microseconds, the longest last. Unless pause is "0", a refusal shuts the window until
-- there has been a pause of so many microseconds. With no attempt, nothing is written.
-- Replies "+" or "-", and then, of the rate with the least room: its number, that room, the
-- microseconds until the attempt would fit every rate, and those until that one is unused.

local LATE_COPY = '-1 0 0 0' -- whose caller has gone

local parsed = {}
local function parse(text)
  local rates = parsed[text]
  if not rates then
    rates = {}
    for limit, per in string.gmatch(text, '(%d+) (%d+)') do rates[#rates + 1] = { limit = tonumber(limit), per = per } end
    parsed[text] = rates
  end
  return rates
end

-- measure returns the rate with the least room, that room, and the wait until weight fits them all.
local function measure(key, exists, rates, weight)
  local tightest, least, wait = 1, math.huge, 0
  for i = 1, #rates do
    local _, outside = span(rates[i].per)
    local room = rates[i].limit - (exists and call('ZCOUNT', key, '(' .. outside, '+inf') or 0)
    if room < weight then
      local last_to_go = call('ZRANGEBYSCORE', key, '(' .. outside, '+inf', 'WITHSCORES', 'LIMIT', weight - room - 1, 1)
      wait = math.max(wait, last_to_go[2] - outside)
    end
    if room <= least then
      tightest = i
      least = room
    end
  end
  return tightest, least, wait
end

local function until_unused(key, rate, room)
  if room >= rate.limit then return 0 end
  local _, outside = span(rate.per)
  return call('ZRANGEBYSCORE', key, '(' .. outside, '+inf', 'WITHSCORES', 'LIMIT', rate.limit - room - 1, 1)[2] - outside
end

local function op(key, attempt, rates, pause, weight)
  rates = parse(rates)
  weight = weight == '1' and 1 or tonumber(weight)
  local per = rates[#rates].per
  local time, outside, ttl, per_score, per_member = span(per)
  local lives = call('PTTL', key)
  local exists, known, shut_for = lives ~= -2, false, 0
  -- Tombstones and longer windows make a key live longer, and must go on doing so.
  if exists and lives > tonumber(ttl) then ttl = digits(lives) end

  -- Most windows have no tombstone, no refusal and no other Per to look for.
  local below = exists and call('ZRANGEBYSCORE', key, '-inf', '0', 'LIMIT', '0', '2')
  if below and (#below ~= 1 or below[1] ~= per_member) then
    known = call('ZSCORE', key, attempt)
    if (known and tonumber(known) < 0) or call('ZSCORE', key, attempt .. '+') then return LATE_COPY end
    local refused = pause ~= '0' and call('ZSCORE', key, REFUSED)
    shut_for = refused and pause - refused - now() or 0
    outside = digits(now() - longest(key, per))
  end

  local tightest, room, wait = measure(key, exists, rates, weight)
  known = known or (wait > 0 and call('ZSCORE', key, attempt))
  if known or (wait == 0 and shut_for <= 0 and attempt ~= '') then
    if not known and call('ZADD', key, time, attempt, per_score, per_member) > 0 then
      for unit = 2, weight do call('ZADD', key, time, attempt .. unit) end
      -- Only now, since a full server refuses only a script's first write.
      if exists then call('ZREMRANGEBYSCORE', key, '0', outside) end
      room = room - weight
    end
    call('PEXPIRE', key, ttl) -- A resend writes too, because WAIT covers only its own connection.
    return '+' .. digits(tightest) .. ' ' .. digits(room > 0 and room or 0) .. ' 0 ' .. rates[tightest].per
  end

  if pause ~= '0' and attempt ~= '' then
    call('ZADD', key, '-' .. time, REFUSED, per_score, per_member)
    call('PEXPIRE', key, ttl)
    shut_for = tonumber(pause)
  end
  wait = math.max(wait, shut_for)
  local reset = math.max(until_unused(key, rates[tightest], room), wait)
  return (wait == 0 and '+' or '-') .. string.format('%d %d %.0f %.0f', tightest, shut_for > 0 and 0 or math.max(room, 0), wait, reset)
end

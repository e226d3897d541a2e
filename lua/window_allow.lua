-- Allows an attempt of some weight if it fits every rate. rates is pairs of a limit and
-- its microseconds, the longest last. Unless pause is "0", a refusal shuts the window until
-- there has been a pause of so many microseconds. With no attempt, nothing is written.
-- Replies "+" or "-", and then, of the rate with the least room: that room, its number, the microseconds
-- until the attempt would fit every rate, and those until that one is unused. Once an attempt is counted the times
-- are left off, being 0 and that rate's Per, and so is a number of 1.

local LATE_COPY = '-0 1 0 0' -- whose caller has gone

-- parse returns the rates, each with the last moment outside its window. With them come now, the ms that
-- the key must live (its clock may have started before ours), and the member and score for the longest Per.
local parsed = {}
local function parse(text)
  local rates = { time = digits(now()) }
  for limit, per in string.gmatch(text, '(%d+) (%d+)') do
    rates[#rates + 1] = { limit = tonumber(limit), outside = digits(now() - per), inside = '(' .. digits(now() - per) }
    rates.per = per
  end
  rates.ttl, rates.member = math.floor(rates.per / 1000) + 101, 'per ' .. rates.per
  rates.score = digits(PER_SCORE - (now() + rates.per) / 1000 - 1)
  parsed[text] = rates
  return rates
end

-- leaves returns the microseconds until an attempt leaves rate's window: the first after from, or one so many later.
local function leaves(key, rate, from, later)
  return call('ZRANGEBYSCORE', key, from, '+inf', 'WITHSCORES', 'LIMIT', digits(later), '1')[2] - rate.outside
end

local function until_unused(key, rates, rate, used)
  if used > 64 then -- Redis may skip one by one, so start just before the latest write, which the Per's score dates.
    local latest = digits((PER_SCORE - (call('ZSCORE', key, rates.member) or 0) - 2) * 1000 - rates.per)
    local since = call('ZCOUNT', key, latest, '+inf')
    if since > 0 then return leaves(key, rate, latest, since - 1) end
  end
  return used > 0 and leaves(key, rate, rate.inside, used - 1) or 0
end

local function op(key, attempt, rates, pause, weight)
  rates = parsed[rates] or parse(rates)
  weight = weight == '1' and 1 or tonumber(weight)
  local lives = call('PTTL', key)
  local exists, known, shut_for, trim_to = lives ~= -2, false, 0, nil
  -- Tombstones and longer windows make a key live longer, and must go on doing so.
  local ttl = digits(lives > rates.ttl and lives or rates.ttl)

  -- Most windows have no tombstone, no refusal and no other Per to look for, and many have nothing to trim.
  local below = exists and call('ZRANGEBYSCORE', key, '-inf', rates[#rates].outside, 'LIMIT', '0', '2')
  if below and (below[2] or below[1] ~= rates.member) then
    trim_to = rates[#rates].outside
    if below[1] ~= rates.member or call('ZCOUNT', key, '-inf', '0') > 1 then
      known = call('ZSCORE', key, attempt)
      if (known and tonumber(known) < 0) or call('ZSCORE', key, attempt .. '+') then return LATE_COPY end
      local refused = pause ~= '0' and call('ZSCORE', key, REFUSED)
      shut_for = refused and pause - refused - now() or 0
      trim_to = digits(now() - longest(key, rates.per))
    end
  end

  -- Find the rate with the least room, and the wait until the attempt fits them all.
  local tightest, room, wait = 1, math.huge, 0
  for i = 1, #rates do
    local rate = rates[i]
    local left = rate.limit - (exists and call('ZCOUNT', key, rate.inside, '+inf') or 0)
    if left < weight then wait = math.max(wait, leaves(key, rate, rate.inside, weight - left - 1)) end
    if left <= room then
      tightest = i
      room = left
    end
  end

  known = known or (wait > 0 and call('ZSCORE', key, attempt))
  if known or (wait == 0 and shut_for <= 0 and attempt ~= '') then
    if not known and call('ZADD', key, rates.time, attempt, rates.score, rates.member) > 0 then
      for unit = 2, weight do call('ZADD', key, rates.time, attempt .. unit) end
      -- Only now, since a full server refuses only a script's first write.
      if trim_to then call('ZREMRANGEBYSCORE', key, '0', trim_to) end
      room = room - weight
    end
    call('PEXPIRE', key, ttl) -- A resend writes too, because WAIT covers only its own connection.
    return '+' .. digits(room > 0 and room or 0) .. (tightest > 1 and ' ' .. digits(tightest) or '')
  end

  if pause ~= '0' and attempt ~= '' then
    call('ZADD', key, '-' .. rates.time, REFUSED, rates.score, rates.member)
    call('PEXPIRE', key, ttl)
    shut_for = tonumber(pause)
  end
  wait = math.max(wait, shut_for)
  -- With one attempt in the way, the wait for it is all there is.
  local used = rates[tightest].limit - room
  local reset = (used == 1 and room < weight) and wait or math.max(until_unused(key, rates, rates[tightest], used), wait)
  return (wait == 0 and '+' or '-') .. string.format('%d %d %.0f %.0f', shut_for > 0 and 0 or math.max(room, 0), tightest, wait, reset)
end

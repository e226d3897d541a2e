-- Claims a record with a lease of lease ms, in a key that lives ttl ms. head is
-- the tag to store (running, or consumed), the attempt and the input. flags:
--   t        an absent record cannot be claimed: only an issued token, or an unknown run
--   a        reply with all of a done record, however large
--   digits   take over an unknown run once it has been unknown for so many ms
-- inbox is the Client to wake when a run that is under way ends, or empty.
-- Replies:
--   "+"      claimed
--   "+" began attempt about   taken over from that unknown run
--   "-"      no such token
--   "~" ms   the server has just restarted
--   "x"      this attempt is over; try with a new one
--   a done record, whole, or only its head if it is large
--   any other record, as describe has it

local FIRST_RUN = NO_EXPIRY .. NO_PRIOR .. EXTRA .. '0' .. NO_EXPIRY .. ABOUT

local function claim_absent(key, head, lease, ttl, about)
  return not hold_off(lease) and call('SET', key, head .. after('0') .. after(lease) .. FIRST_RUN .. about, 'NX', 'PX', ttl)
end

-- read leaves a done record of over 128 KB for the caller to GET, since Lua would
-- hash every byte. It returns "" for none.
local function read(key, flags)
  local start = call('GETRANGE', key, '0', '16383')
  if #start < 16384 then return start end
  if sub(start, 1, 4) == 'ow1d' and not string.find(flags, 'a') and call('GETRANGE', key, '131072', '131072') ~= '' then
    return sub(start, 1, DONE_HEAD)
  end
  return call('GET', key)
end

-- A batch is mostly new keys or mostly replays. So after a new key, the next is
-- claimed without being read first.
local expect_absent = false

local function op(key, head, lease, ttl, flags, inbox, about)
  local token = flags ~= '' and sub(flags, 1, 1) == 't'
  if expect_absent and not token and claim_absent(key, head, lease, ttl, about) then return '+' end

  local value = read(key, flags)
  expect_absent = value == ''
  if expect_absent and token then return '-' end
  if expect_absent and claim_absent(key, head, lease, ttl, about) then return '+' end
  local tag = sub(value, 1, 4)
  if tag == 'ow1d' then return value end
  if tag == 'ow1i' and #value == 39 and sub(value, 18, 26) == EXTRA .. '0' and not revived(sub(value, 27)) and not hold_off(lease) then
    call('SET', key, head .. after('0') .. after(lease) .. sub(value, 5, 17) .. NO_PRIOR .. sub(value, 18) .. (about ~= '' and ABOUT .. about or ''), 'PX', ttl)
    return '+'
  end

  if expect_absent then value = call('GET', key) end -- it is absent, or an empty string
  local r = parse(key, value)
  local state, attempt, input = sub(head, 4, 4), sub(head, 5, 16), sub(head, 17)
  if has(r.tombstones, attempt) then return 'x' end

  local settle = string.match(flags, '%d+')
  if r.state == 'f' and token then
    return '-'
  elseif not r.attempt then
    r.state, r.began, r.prior = state, after('0'), NO_PRIOR
  elseif r.attempt == attempt then
    -- A resend. It writes again, because WAIT covers only its own connection.
    if r.state == 'u' then return 'x' end
  elseif settle and in_doubt(r) and r.input == input and (r.ends + settle) * 1000 <= now() then
    -- If this takeover is released, only a first run may own the record again. A
    -- later one has lost its prior, so its own release would free a key in doubt.
    local earlier = r.prior == NO_PRIOR and r.attempt or DISOWNED .. sub(r.attempt, 5)
    r.state, r.prior, r.tombstones = state, earlier .. r.ends, add(r.tombstones, r.attempt)
  else
    if running(r) and inbox ~= '' and not has(r.waiters, inbox) then
      r.state, r.waiters = 'w', add(r.waiters, inbox)
      write(key, r)
    end
    return describe(r)
  end

  local wait = r.attempt ~= attempt and hold_off(lease)
  if wait then return wait end
  if r.state == 'r' and r.waiters ~= '' then r.state = 'w' end
  local earlier = r.attempt ~= attempt and r.about or ''
  r.attempt, r.input, r.ends, r.about = attempt, input, after(lease), about
  write(key, r, ttl)
  return r.prior == NO_PRIOR and '+' or '+' .. r.began .. sub(r.prior, 1, 12) .. earlier
end

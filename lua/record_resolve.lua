-- Settles an unknown run: as done with outcome, kept for at least ttl ms, or as
-- never run if outcome is empty. examined is the last 8 bytes of the attempt that
-- the resolver looked into, or empty. corrects is the attempt of a done record that is
-- to get outcome instead, or empty. Replies "+"; "-" if the run is not unknown, and then
-- its attempt if it is done; or "x" if the attempt in doubt may be a later one.
local function op(key, attempt, outcome, examined, corrects, ttl)
  local value = call('GET', key)
  local r = parse(key, value)

  if r.attempt == attempt or (r.tombstones and has(r.tombstones, attempt)) then
    call('SET', key, value, 'KEEPTTL') -- A resend writes again, for WAIT.
    return '+'
  end
  if r.state == 'd' then
    if corrects ~= r.attempt then return '-' .. r.attempt end
  elseif in_doubt(r) then
    local repeated = r.reopened or r.prior ~= NO_PRIOR or sub(r.attempt, 1, 4) == DISOWNED
    if examined == '' and outcome == '' and repeated then return 'x' end
    if examined ~= '' and examined ~= sub(r.attempt, 5) then return 'x' end
  else
    return '-'
  end

  wake_waiters(key, r)
  if outcome == '' then
    r.reopened, r.tombstones = true, add(add(r.tombstones, r.attempt), attempt)
    return reopen(key, r)
  end
  -- The run may have asked for a longer retention than its resolver knows of.
  ttl = digits(math.max(tonumber(ttl), call('PTTL', key)))
  call('SET', key, 'ow1d' .. attempt .. r.input .. outcome, 'PX', ttl)
  return '+'
end

-- Undoes an attempt's claim, whether it has landed or has yet to. earlier is what
-- the caller knows of an unknown run that it took over: "doubt" if that is still
-- unknown, "none" if it did not happen, and "" if it was told of none. about is that run's.
local function op(key, attempt, input, earlier, about, ttl)
  local r = parse(key, call('GET', key))
  if r.state == 'd' then return '-' end

  -- Redis may have lost the record, or the run may have written it back without its prior.
  local forgotten = lost(r, attempt) or (r.attempt == attempt and r.prior == NO_PRIOR)
  r.tombstones = add(r.tombstones, attempt)
  if forgotten and earlier == 'doubt' then
    wake_waiters(key, r)
    r.about = about
    return write_back(key, r, DISOWNED .. sub(attempt, 5), input, '0', ttl)
  end
  if r.attempt ~= attempt then
    return write(key, r, r.state == 'f' and not r.reopened and TOMBSTONE_TTL or nil)
  end

  wake_waiters(key, r)
  if earlier == 'none' then r.reopened = true end
  if r.prior == NO_PRIOR or earlier == 'none' then return reopen(key, r) end
  r.state, r.attempt, r.ends, r.prior, r.about = 'u', sub(r.prior, 1, 12), sub(r.prior, 13), NO_PRIOR, about
  return write(key, r)
end

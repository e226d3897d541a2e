-- Takes a lock that is kept for ticket. Until its first renewal it lasts as long as the
-- ticket would have, so that it can be given back. Replies "+" and the fence, or "-".
local function op(key, queue, counter, value, ticket, lease)
  local holder = call('GET', key)
  if (holder ~= ticket and holder ~= value) or call('ZSCORE', queue, value) then return '-' end
  -- A restart may have brought back a ticket that was used, and whose user is still at work.
  local wait = holder == ticket and hold_off(lease)
  if wait then return wait end
  call('SET', key, value, 'PX', digits(math.max(call('PTTL', key), tonumber(lease))))
  return grant(counter)
end

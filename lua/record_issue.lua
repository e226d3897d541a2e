-- Stores an unused token for ttl ms. count_key counts its subject's tokens over
-- the same span. Replies "+", or "-" if the subject has had its limit.
local function op(count_key, key, ttl, limit)
  local stored = call('GET', key)
  if stored then
    -- A resend, which by now may find the token used. It writes again for WAIT.
    call('SET', key, stored, 'KEEPTTL')
    return '+'
  end

  if tonumber(call('GET', count_key) or 0) >= tonumber(limit) then return '-' end
  if call('INCR', count_key) == 1 then call('PEXPIRE', count_key, ttl) end
  call('SET', key, 'ow1i' .. after(ttl) .. EXTRA .. '0' .. after('0'), 'PX', ttl)
  return '+'
end

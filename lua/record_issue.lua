-- Stores an unused token for ttl ms. count_key counts its subject's tokens over
-- the same span. Replies "+", or "-" if the subject has had its limit.
local function op(key, count_key, ttl, limit)
  local count = call('INCR', count_key)
  if count == 1 then call('PEXPIRE', count_key, ttl) end
  if count > tonumber(limit) then return '-' end

  if not call('SET', key, 'ow1i' .. after(ttl), 'NX', 'PX', ttl) then
    -- A resend, which by now may find the token used. It writes again for WAIT.
    call('SET', key, call('GET', key), 'KEEPTTL')
  end
  return '+'
end

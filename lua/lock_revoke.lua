-- Marks a holder's value, so that it can no longer renew, but keeps its room for what is
-- left of its lease. Replies "+", or "-" if there is no such holder.
local function op(key, queue, value)
  if sub(value, 1, 8) == 'revoked ' then value = sub(value, 9) end
  local revoked = 'revoked ' .. value
  if holds(key, revoked) then value = revoked end -- A resend writes again, for WAIT.
  if not holds(key, value) then return '-' end
  local ms = left(key, value)
  drop(key, value)

  if sub(value, 1, 7) == 'handed ' then
    wake_next(queue) -- Nobody is at work under a ticket.
  else
    put(key, revoked, ms < 0 and '60000' or digits(ms + 1)) -- A key that was set by hand may have no lease.
  end
  return '+'
end

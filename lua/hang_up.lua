-- go-redis closes a connection on which it hears READONLY, and has no call that does so.
return redis.error_reply('READONLY the server is not the primary')

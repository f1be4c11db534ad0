comm_sources(
  deferred_delivery.c describe.c match.c message.c request.c request_group.c request_message.c)

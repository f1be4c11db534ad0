comm_sources(
  checksum.c deferred_delivery.c key.c match.c message.c peer.c report.c request.c request_group.c request_message.c)

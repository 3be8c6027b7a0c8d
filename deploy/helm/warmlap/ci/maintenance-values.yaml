# The server's pod, waiting for a restore.
server: {maintenance: true, persistence: {existingClaim: warmlap}}

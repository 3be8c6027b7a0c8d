# Agents for a server that runs elsewhere, from an image that agent.Containerfile made.
tokens: {existingSecret: warmlap-tokens}
server: {enabled: false, url: "https://warmlap.example.org:7070"}
agents:
  cpu: {vendor: none, image: warmlap-agent, copyBinary: false, drainSeconds: 0}

# Any OpenAI-compatible server. Its command holds `{port}`, and nothing is assumed about its flags.
name: custom
grammar: {equals: true}

"""The providers' wire formats: reading requests and histories, and writing replies. No I/O.

`chat` is OpenAI Chat Completions, `responses` OpenAI Responses, `messages` Anthropic Messages, and
`gemini` Google's generateContent. Each has a `history`, a `request` and a `Writer`.
"""

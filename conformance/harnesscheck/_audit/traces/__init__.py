"""OpenTelemetry spans. They come in any order, so nothing is judged until all are read.

`formats` reads an exporter's JSON, `conventions` keeps what a span says of tools and models,
`collector` sorts that into conversations, and `calls` works out which runs belong to one call.
"""

"""One call by a vendor's SDK. It prints the input and output tokens that the SDK reports, cached ones and thoughts included."""

import sys

PROMPT = [{"role": "user", "content": "hello"}]


def messages(is_streamed):
    import anthropic

    api, call = anthropic.Anthropic().messages, {"model": "m", "max_tokens": 100, "messages": PROMPT}
    if is_streamed:
        with api.stream(**call) as stream:
            usage = stream.get_final_message().usage
    else:
        usage = api.create(**call).usage
    return usage.input_tokens + usage.cache_read_input_tokens, usage.output_tokens


def chat(is_streamed):
    import openai

    options = {"stream": True, "stream_options": {"include_usage": True}} if is_streamed else {}
    reply = openai.OpenAI().chat.completions.create(model="m", messages=PROMPT, **options)
    usage = list(reply)[-1].usage if is_streamed else reply.usage
    return usage.prompt_tokens, usage.completion_tokens


def responses(is_streamed):
    import openai

    reply = openai.OpenAI().responses.create(model="m", input="hello", stream=is_streamed)
    usage = list(reply)[-1].response.usage if is_streamed else reply.usage
    return usage.input_tokens, usage.output_tokens


def generate(is_streamed):
    from google import genai

    client, call = genai.Client(), {"model": "m", "contents": "hello"}
    reply = (
        list(client.models.generate_content_stream(**call))[-1]
        if is_streamed
        else client.models.generate_content(**call)
    )
    usage = reply.usage_metadata
    return usage.prompt_token_count, usage.candidates_token_count + usage.thoughts_token_count


def converse(is_streamed):
    import boto3

    client, call = (
        boto3.client("bedrock-runtime"),
        {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "hello"}]}]},
    )
    reply = list(client.converse_stream(**call)["stream"])[-1]["metadata"] if is_streamed else client.converse(**call)
    usage = reply["usage"]
    return usage["inputTokens"] + usage["cacheReadInputTokens"], usage["outputTokens"]


for is_streamed in (False, True):
    print(*globals()[sys.argv[1]](is_streamed))

"""One reader for each service, which converts the service's messages to Updates."""

from tracekit.logs.vendors.assemblyai import AssemblyAI
from tracekit.logs.vendors.aws import Aws
from tracekit.logs.vendors.azure import Azure
from tracekit.logs.vendors.deepgram import Deepgram
from tracekit.logs.vendors.elevenlabs import ElevenLabs
from tracekit.logs.vendors.google import Google
from tracekit.logs.vendors.livekit_agents import LiveKit
from tracekit.logs.vendors.openai import OpenAIRealtime
from tracekit.logs.vendors.soniox import Soniox
from tracekit.logs.vendors.speechmatics import Speechmatics
from tracekit.logs.vendors.update import Vendor

VENDORS: dict[str, type[Vendor]] = {
    "deepgram": Deepgram,
    "assemblyai": AssemblyAI,
    "aws": Aws,
    "speechmatics": Speechmatics,
    "openai-realtime": OpenAIRealtime,
    "google": Google,
    "azure": Azure,
    "soniox": Soniox,
    "elevenlabs": ElevenLabs,
    "livekit": LiveKit,
}

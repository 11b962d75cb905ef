// A guest of a mesh, on js-libp2p. It only dials out, and ends when it loses its member.
//
//   node guest.js --invite "$(agentmesh invite --guest)" --channel shop [--signed] [--ask CAPABILITY --text TEXT]
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { isIP } from 'node:net'
import { crc32 } from 'node:zlib'
import { generateKeyPair, privateKeyFromProtobuf, privateKeyToProtobuf } from '@libp2p/crypto/keys'
import { gossipsub } from '@libp2p/gossipsub'
import { identify } from '@libp2p/identify'
import { tcp } from '@libp2p/tcp'
import { tls } from '@libp2p/tls'
import { byteStream } from '@libp2p/utils'
import { yamux } from '@libp2p/yamux'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { Peer, readFlags, subject, versions } from './peer.js'

const directed = '/agentmesh/agh/1'
const flags = readFlags({ invite: { type: 'string' }, key: { type: 'string', default: 'guest.key' } })

function readInvite (invite) {
  const bytes = Buffer.from(invite.replace(/^agentmesh1-/, ''), 'base64url')
  const text = bytes.subarray(0, -4)
  if (crc32(text) !== bytes.readUInt32BE(text.length)) throw new Error('the invite is garbled')
  const [cluster, secret, node, address] = text.toString().split(' ')
  const [, host, port] = address.match(/^\[?(.*?)\]?:(\d+)$/)
  const kind = isIP(host) ? `ip${isIP(host)}` : 'dns'
  return { cluster, secret, member: multiaddr(`/${kind}/${host}/tcp/${port}/p2p/${node}`) }
}

async function open (protocol) {
  const stream = await connection.newStream(protocol)
  const bytes = byteStream(stream, { maxBufferSize: 8 << 20 })
  await bytes.read({ bytes: 1 })
  return { stream, bytes }
}

async function readFrame (bytes) {
  const size = (await bytes.read({ bytes: 4 })).getUint32(0)
  return Buffer.from((await bytes.read({ bytes: size })).subarray())
}

function frame (data) {
  const size = Buffer.alloc(4)
  size.writeUInt32BE(Buffer.byteLength(data))
  return Buffer.concat([size, Buffer.from(data)])
}

async function join ({ cluster, secret }) {
  const { stream, bytes } = await open('/agentmesh/join/1')
  await bytes.write(Buffer.from(JSON.stringify({ cluster_id: cluster, secret, address: '' })))
  const parts = []
  for (let part; (part = await bytes.read());) parts.push(part.subarray())
  await stream.close()
  const { refusal } = JSON.parse(Buffer.concat(parts))
  if (refusal) throw new Error(refusal)
}

async function sendDirected (envelope) {
  const { stream, bytes } = await open(directed)
  await bytes.write(Buffer.concat([frame('{"count":1}'), frame(envelope)]))
  const [result] = JSON.parse(await readFrame(bytes)).results
  await stream.close()
  if (result.outcome === 'rejected') throw new Error(`${result.reason}: ${result.detail}`)
}

async function serveDirected (stream, { remotePeer }) {
  if (!remotePeer.equals(connection.remotePeer)) return stream.abort(new Error('not our member'))
  const bytes = byteStream(stream, { maxBufferSize: 8 << 20 })
  await bytes.write(Uint8Array.of(1))
  try {
    for (;;) {
      const results = []
      for (let { count } = JSON.parse(await readFrame(bytes)); count > 0; count--) {
        results.push(peer.receive(await readFrame(bytes)))
      }
      await bytes.write(frame(JSON.stringify({ results })))
    }
  } catch (error) {
    stream.abort(error)
  }
}

if (!existsSync(flags.key)) {
  writeFileSync(flags.key, privateKeyToProtobuf(await generateKeyPair('Ed25519')), { mode: 0o600 })
}
const node = await createLibp2p({
  privateKey: privateKeyFromProtobuf(readFileSync(flags.key)),
  transports: [tcp()],
  connectionEncrypters: [tls()],
  streamMuxers: [yamux()],
  services: {
    identify: identify(),
    pubsub: components => {
      const router = gossipsub({ allowPublishToZeroTopicPeers: true })(components)
      router.protocols = ['/agentmesh/gossip/guest/1']
      return router
    }
  }
})
const { pubsub } = node.services
const peer = new Peer(flags, (topic, envelope, to) => to ? sendDirected(envelope) : pubsub.publish(topic, envelope))
await node.handle(directed, serveDirected)

const invite = readInvite(flags.invite)
const connection = await node.dial(invite.member)
connection.addEventListener('close', () => {
  console.error('the member has gone')
  process.exit(1)
})
await join(invite)

pubsub.addEventListener('message', ({ detail }) => peer.receive(detail.data))
pubsub.addEventListener('subscription-change', () => peer.greet().catch(console.error))
for (const version of versions) pubsub.subscribe(subject(version, flags.channel))
await peer.start()

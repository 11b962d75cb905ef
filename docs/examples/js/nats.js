// A peer on a NATS broker that a node bridges.
//
//   node nats.js --server nats://127.0.0.1:4222 --channel shop [--signed] [--ask CAPABILITY --text TEXT]
import { connect } from '@nats-io/transport-node'
import { Peer, readFlags, subject, versions } from './peer.js'

const flags = readFlags({ server: { type: 'string', default: 'nats://127.0.0.1:4222' } })
const broker = await connect({ servers: flags.server })
const peer = new Peer(flags, (subject, bytes) => broker.publish(subject, bytes))

for (const version of versions) {
  for (const to of [null, peer.id]) {
    broker.subscribe(subject(version, flags.channel, to), {
      callback: (error, message) => error ? console.error(error) : peer.receive(message.data)
    })
  }
}
await peer.start()

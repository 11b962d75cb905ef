// An AGH peer, apart from its transport. It prints each envelope that it gets, as a line of JSON.
// It answers a whois, and completes any direct at once. With --ask, it also finds a peer and sends it work.
//
// It checks no envelope and keeps nothing on disk. A real peer must do both.
import { createHash, generateKeyPairSync, randomUUID, sign } from 'node:crypto'
import { parseArgs } from 'node:util'
import canonicalize from 'canonicalize'

const trustProfile = 'agh-network.trust.ed25519-jcs/v1'
const sha256 = data => createHash('sha256').update(data).digest('hex')

export const versions = ['v0', 'v1']

// subject is where an envelope goes on NATS. For a broadcast, it is the gossipsub topic too.
export function subject (version, channel, to) {
  const end = to ? `peer.${to.split('@')[1] ?? sha256(to).slice(0, 32)}` : 'broadcast'
  return `agh.network.${version}.${channel}.${end}`
}

export function readFlags (more) {
  return parseArgs({
    options: {
      channel: { type: 'string' },
      name: { type: 'string', default: 'echo' },
      signed: { type: 'boolean', default: false },
      ask: { type: 'string' },
      text: { type: 'string', default: 'Hello from JavaScript' },
      ...more
    }
  }).values
}

export class Peer {
  #seen = new Set()
  #asked = false

  // deliver(subject, bytes, to) hands an envelope to the transport.
  constructor (flags, deliver) {
    this.flags = flags
    this.deliver = deliver
    this.id = flags.name
    this.version = 'v0'
    if (flags.signed) {
      const { publicKey, privateKey } = generateKeyPairSync('ed25519')
      const pubkey = publicKey.export({ format: 'jwk' }).x
      const hash = sha256(Buffer.from(pubkey, 'base64url'))
      this.key = privateKey
      this.proof = { profile: trustProfile, alg: 'Ed25519', key_id: `sha256:${hash}`, pubkey }
      this.id += `@${hash.slice(0, 32)}`
      this.version = 'v1'
    }
    this.card = {
      peer_id: this.id,
      profiles_supported: ['agh-network/v0', 'agh-network/v1'],
      capabilities: ['echo'],
      artifacts_supported: [],
      trust_modes_supported: ['unverified']
    }
  }

  async send (kind, body, members = {}) {
    const { channel } = this.flags
    // A handle is legal only in v1, also as the recipient.
    const version = members.to?.includes('@') ? 'v1' : this.version
    const envelope = {
      protocol: `agh-network/${version}`,
      id: randomUUID(),
      kind,
      channel,
      from: this.id,
      ts: Math.floor(Date.now() / 1000),
      body,
      ...members
    }
    if (this.key) {
      envelope.proof = { ...this.proof }
      envelope.proof.sig = sign(null, Buffer.from(canonicalize(envelope)), this.key).toString('base64url')
    }
    await this.deliver(subject(version, channel, members.to), Buffer.from(JSON.stringify(envelope)), members.to)
  }

  greet () {
    return this.send('greet', { peer_card: this.card })
  }

  async start () {
    await this.greet()
    setInterval(() => this.greet().catch(console.error), 30_000)
    // A broadcast can be lost, so ask until someone answers.
    while (this.flags.ask && !this.#asked) {
      await this.send('whois', { type: 'request', query: this.flags.ask })
      await new Promise(resolve => setTimeout(resolve, 1000))
    }
  }

  // receive gives the outcome for the transport. Any reply follows later.
  receive (bytes) {
    let envelope
    try {
      envelope = JSON.parse(Buffer.from(bytes))
      if (envelope.from === this.id) return { outcome: 'ignored' }
    } catch {
      return { outcome: 'rejected', reason: 'malformed' }
    }
    if (envelope.to && envelope.to !== this.id) return { outcome: 'rejected', reason: 'not_target' }
    if (this.#seen.has(envelope.id)) return { outcome: 'rejected', reason: 'duplicate' }
    this.#seen.add(envelope.id)
    console.log(JSON.stringify(envelope))
    this.#reply(envelope).catch(console.error)
    return { outcome: 'accepted' }
  }

  async #reply ({ kind, id, from, to, body, interaction_id: interaction }) {
    if (kind === 'whois' && body.type === 'request') {
      if (to || !body.query || [this.id, ...this.card.capabilities].includes(body.query)) {
        await this.send('whois', { type: 'response', peer_card: this.card }, { to: from, reply_to: id })
      }
    } else if (kind === 'whois' && !this.#asked) {
      this.#asked = true
      await this.send('say', { text: `Asking ${from}` })
      await this.send('direct', { text: this.flags.text }, { to: from, interaction_id: randomUUID() })
    } else if (kind === 'direct') {
      const answer = { to: from, interaction_id: interaction, reply_to: id }
      await this.send('receipt', { for_id: id, status: 'accepted' }, answer)
      await this.send('trace', { state: 'completed', message: body.text }, answer)
    }
  }
}

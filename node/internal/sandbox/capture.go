package sandbox

import "fmt"

const (
	maxOutput  = 256 << 20
	keptOutput = 2 << 20 // at each end
)

// capture keeps the start and the end of a command's output.
type capture struct {
	head, tail []byte
	total      int
	flooded    chan struct{}
}

func newCapture() *capture { return &capture{flooded: make(chan struct{})} }

func (c *capture) Write(p []byte) (int, error) {
	if c.total <= maxOutput && c.total+len(p) > maxOutput {
		close(c.flooded)
	}
	c.total += len(p)
	room := min(keptOutput-len(c.head), len(p))
	c.head = append(c.head, p[:room]...)
	c.tail = append(c.tail, p[room:]...)
	if len(c.tail) > 2*keptOutput {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-keptOutput:]...)
	}
	return len(p), nil
}

func (c *capture) String() string {
	if cut := c.total - len(c.head) - len(c.tail); cut > 0 {
		return fmt.Sprintf("%s\n[%d bytes left out]\n%s", c.head, cut, c.tail)
	}
	return string(c.head) + string(c.tail)
}

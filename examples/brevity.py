"""A reward of one's own: each word costs a tenth."""


def brevity(captions, images, references):
    return [-0.1 * len(caption.split()) for caption in captions]
